# Each page shows three of eight ads, and the lower slots are seen less.
duration_s: 259200
impressions: 60000  # for each slot
refresh_s: 3600
window_s: 3600
slots: [1, 0.5, 0.3]  # what each multiplies click rates by
campaigns:
  - arms:
      - {name: Boots, ctr: 0.024}
      - {name: Coats, ctr: 0.015}
      - {name: Scarves, ctr: 0.020}
      - {name: Gloves, ctr: 0.012}
      - {name: Hats, ctr: 0.017}
      - {name: Socks, ctr: 0.010}
      - {name: Jumpers, ctr: 0.028, from_s: 86400}
      - {name: Belts, ctr: 0.014, from_s: 129600}
