# Phones click three times as often. An ad that runs only there has the best raw rate, yet "Everyone" beats it there.
duration_s: 259200
impressions: 200000
refresh_s: 3600
window_s: 3600
features:
  device:
    mobile: {share: 0.4, factor: 3}
    desktop: {share: 0.6}
undeclared: [device]  # the campaign sees only which arms were eligible
campaigns:
  - arms:
      - {name: Everyone, ctr: 0.0100}
      - {name: Get the app, ctr: 0.0083, only: {device: [mobile]}}
      - {name: Big screen, ctr: 0.0120, only: {device: [desktop]}}
      - {name: Newsletter, ctr: 0.0070}
