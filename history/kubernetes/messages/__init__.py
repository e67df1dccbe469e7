"""Grammars of what Kueue and Kubernetes write. None is a stable API, so each fails softly."""
