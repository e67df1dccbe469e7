"""Which history a moment still needs: what `prune` keeps and `export` includes."""
