# The whole market drops on the second day and recovers on the fourth. On the third, the best ad's link breaks.
duration_s: 432000
impressions: 300000
refresh_s: 3600
window_s: 3600
delay:
  lognormal: {median_s: 180, sigma: 1.0}
shocks:  # each multiplies every click rate from then on
  - {at_s: 108000, factor: 0.6}
  - {at_s: 280800, factor: 1.5}
campaigns:
  - arms:
      - {name: Flash sale, ctr: 0.026, shocks: [{at_s: 194400, factor: 0.3}]}
      - {name: Gift cards, ctr: 0.019}
      - {name: Reviews, ctr: 0.015}
      - {name: Free returns, ctr: 0.023, from_s: 115200}
