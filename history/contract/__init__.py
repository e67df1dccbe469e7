"""The public questions and answers: parameters and wire types."""
