"""What every job does around its config: checking options, finding its inputs and reporting faults."""
