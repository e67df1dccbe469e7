"""The feed. It is kept only for as far as someone has read it, and never in the recorder's transaction."""
