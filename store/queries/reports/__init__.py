"""Reports. They read intervals, never the journal."""
