# For twelve hours bots click the worst ad. Each of their clicks is retracted three hours later.
duration_s: 259200
impressions: 150000
refresh_s: 3600
window_s: 3600
delay:
  lognormal: {median_s: 180, sigma: 1.0}
campaigns:
  - arms:
      - {name: Autumn, ctr: 0.022}
      - {name: Members, ctr: 0.017}
      - {name: Outlet, ctr: 0.014}
      - name: Pop-up
        ctr: 0.008
        bots: {from_s: 7200, until_s: 50400, share: 0.1, retracted_after_s: 10800}
