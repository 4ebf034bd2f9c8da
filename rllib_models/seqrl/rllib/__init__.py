"""seqrl's RLlib algorithms, their configs and their modules."""
