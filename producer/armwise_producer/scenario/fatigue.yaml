# Ads wear out, the loud ones soonest, and fresh ones keep coming.
duration_s: 518400
impressions: 360000
refresh_s: 3600
window_s: 3600
delay:
  lognormal: {median_s: 180, sigma: 1.0}
campaigns:
  - arms:  # an ad loses the share `loss` of its rate, half of that in each half-life
      - {name: Countdown, ctr: 0.030, fatigue: {loss: 0.7, half_life_s: 86400}}
      - {name: Brand, ctr: 0.016}
      - {name: Price, ctr: 0.021, fatigue: {loss: 0.4, half_life_s: 172800}}
      - {name: Video, ctr: 0.026, from_s: 172800, fatigue: {loss: 0.6, half_life_s: 86400}}
      - {name: Carousel, ctr: 0.022, from_s: 345600, fatigue: {loss: 0.3, half_life_s: 172800}}
