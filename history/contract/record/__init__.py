"""The record itself: its state, its entries and its feed."""
