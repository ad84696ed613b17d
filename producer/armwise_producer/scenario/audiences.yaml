# Which ad is best depends on the device, and a little on the country.
duration_s: 259200
impressions: 200000
refresh_s: 3600
window_s: 3600
features:  # each value's share of the traffic, and what it multiplies every ad's click rate by
  device:
    mobile: {share: 0.55, factor: 1.3}
    desktop: {share: 0.35, factor: 0.8}
    tv: {share: 0.10, factor: 0.4}
  country:
    US: {share: 0.6}
    DE: {share: 0.3, factor: 0.8}
    JP: {share: 0.1, factor: 1.2}
campaigns:
  - arms:  # `appeal` multiplies one ad's click rate for some values
      - {name: Get the app, ctr: 0.018, appeal: {device: {mobile: 1.4, desktop: 0.6, tv: 0.5}}}
      - {name: Compare plans, ctr: 0.018, appeal: {device: {mobile: 0.8, desktop: 1.5}}}
      - {name: Trailer, ctr: 0.016, appeal: {device: {tv: 2}}}
      - {name: Local stores, ctr: 0.019, appeal: {country: {DE: 1.6, JP: 0.7}}}
