"""Reading slides by region."""
