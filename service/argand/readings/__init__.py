"""This package turns Kafka records and files into readings, or into rejections that say why there is none."""
