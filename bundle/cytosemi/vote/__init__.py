"""Semi-supervised cell classification by an ensemble's vote (Zhao et al. 2022, doi:10.1155/2022/4376178)."""
