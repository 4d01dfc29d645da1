"""The MONAI Label app. Only `launch` runs outside the environment that it sets up."""
