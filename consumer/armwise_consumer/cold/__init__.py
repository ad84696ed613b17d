"""Open impressions that are old enough to be seldom asked for. They live in Redis, with only an index in memory."""
