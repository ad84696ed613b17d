# A bridge file for OpenRTB 2.x records. Change the topics, and any paths that differ; docs/bridge.md has the keys.
#
# rtb.won holds each auction whose ads were shown: {"request": BidRequest, "response": BidResponse}, where the
# response keeps only the bids that won. A bid that lost is no impression.
impressions:
  topic: rtb.won
  each: response.seatbid.bid
  campaign: response.seatbid.bid.cid
  id: [request.id, response.seatbid.bid.impid]
  arm: response.seatbid.bid.crid
  context:  # each is sent only if the campaign lists it under `features`
    device: request.device.devicetype?
    country: request.device.geo.country?

# The trackers log the macros ${AUCTION_ID} and ${AUCTION_IMP_ID}, and the bid's campaign.
clicks:
  topic: rtb.clicks
  campaign: cid
  id: [auction_id, imp_id]

conversions:
  topic: rtb.conversions
  campaign: cid
  id: [auction_id, imp_id]
  order: order_id?
  value: value?
