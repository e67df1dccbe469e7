"""What every explanation is made of."""
