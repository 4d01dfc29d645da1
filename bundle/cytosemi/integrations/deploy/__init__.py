"""The MONAI Deploy application: `python -m cytosemi.integrations.deploy --input IN --output OUT`."""
