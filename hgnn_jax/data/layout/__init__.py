"""Where the data of a table are: below titles and headers, between totals, or spread over shards."""
