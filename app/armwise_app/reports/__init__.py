"""What was delivered, for an advertiser: `armwise report`, its page and its CSV."""
