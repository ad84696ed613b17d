# A click pays its ad's bid. The most clicked ad earns the least.
duration_s: 259200
impressions: 150000
refresh_s: 3600
window_s: 3600
delay:
  lognormal: {median_s: 180, sigma: 1.0}
campaigns:
  - arms:
      - {name: Quiz, ctr: 0.045, bid: 0.10}
      - {name: Insurance, ctr: 0.006, bid: 2.40}
      - {name: Trainers, ctr: 0.018, bid: 0.65}
      - {name: Holidays, ctr: 0.012, bid: 1.50}
      - {name: Games, ctr: 0.025, bid: 0.35}
