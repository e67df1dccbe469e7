"""What all queries share: the snapshot, pages, references and rights."""
