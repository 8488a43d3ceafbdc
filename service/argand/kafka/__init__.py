"""This package holds everything that speaks to Kafka or its Schema Registry."""
