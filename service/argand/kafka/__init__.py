"""Everything that speaks to Kafka or its Schema Registry."""
