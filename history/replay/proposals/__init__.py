"""What someone proposes to change: manifests and single edits, checked as Kueue would check them."""
