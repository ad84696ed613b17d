# All click rates swing by 40% each day. A better ad is launched two hours before a trough, where it looks worse.
duration_s: 432000
impressions: 480000
refresh_s: 3600
window_s: 3600
delay:
  lognormal: {median_s: 180, sigma: 1.0}
cycle: {swing: 0.4, period_s: 86400, peak_s: 57600}  # highest at 16:00, lowest at 04:00
campaigns:
  - arms:
      - {name: Evergreen, ctr: 0.020}
      - {name: Spring sale, ctr: 0.016}
      - {name: New range, ctr: 0.024, from_s: 93600}
