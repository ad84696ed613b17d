# The goal is revenue. A quarter of the sales take over a day, a few orders are huge, and the most clicked ad sells least.
duration_s: 864000
impressions: 400000
refresh_s: 10800
window_s: 3600
delay:
  lognormal: {median_s: 180, sigma: 1.0}
goal: revenue
conversions:
  window_s: 604800
  delay:  # from the click
    quantiles: [[0, 10], [0.6, 3600], [0.75, 86400], [1, 590000]]
  order_sigma: 1.0  # order values are lognormal
campaigns:
  - arms:  # conversion_rate is the share of clicks that buy, and order_value their mean order
      - {name: Win a prize, ctr: 0.050, conversion_rate: 0.01, order_value: 30}
      - {name: Best sellers, ctr: 0.030, conversion_rate: 0.08, order_value: 50}
      - {name: Premium, ctr: 0.018, conversion_rate: 0.09, order_value: 110}
      - {name: Clearance, ctr: 0.035, conversion_rate: 0.10, order_value: 28}
