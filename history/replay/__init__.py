"""The recorded arrivals, played through the model of admission as things were and as proposed."""
