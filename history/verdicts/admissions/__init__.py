"""The verdict on a reservation of quota."""
