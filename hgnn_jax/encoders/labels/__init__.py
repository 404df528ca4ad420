"""Labels and row weights into the numbers that training takes."""
