"""The same figures, laid out as each ad platform lays out its report."""

import io
import zipfile

RED_AND_BLUE = {"Red": (12551, 39), "Blue": (2629, 0)}

_GOOGLE = """Ad report
"March 1, 2026 - March 7, 2026"
Day|Ad status|Ad name|Campaign|Impr.|Clicks|CTR|Conversions|Conv. value
2026-03-01|Enabled|Red|Spring|"12,550"|37|0.29%|2.50|"1,250.50"
2026-03-02|Enabled|Red|Spring|1|2|200.00%|1.50|59.90
2026-03-01|Paused|Blue|Spring|"2,629"|0|0.00%|0.00|0.00
2026-03-02|Paused|Blue|Spring| --| --| --| --| --
 --|Total: Ads| --| --|"15,180"|39|0.26%|4.00|"1,310.40"
2026-03-01|Total: Account| --| --|"90,000"|700|0.78%|9.00|"4,000.00"
"""
_META = """"Campaign name","Ad name",Day,Reach,Impressions,"Link clicks",Purchases,"Purchases conversion value"
,,,9000,15180,39,4,1310.4
Spring,Red,2026-03-01,8000,12551,39,4,1310.4
Spring,Blue,2026-03-01,2200,2629,,,
"""
_MICROSOFT = """"Report Name: Weekly ads"
"Report Time: 3/1/2026,3/7/2026"
"Time Zone: (GMT) Greenwich Mean Time : Dublin, Edinburgh, Lisbon, London"
"Last Completed Available Day: 3/8/2026 4:00:00 AM (GMT)"
"Report Aggregation: Daily"
"Report Filter: "
"Potential Incomplete Data: false"
"Rows: 2"

"TimePeriod","CampaignName","AdTitle","Impressions","Clicks","Ctr","Conversions","Revenue"
"3/1/2026","Spring","Red","12551","39","0.31%","4","1,310.40"
"3/2/2026","Spring","Blue","2629","0","","0","0.00"
"Total","-","-","15180","39","0.26%","4","1,310.40"

"©2026 Example Corporation. All rights reserved. "
"""
_LINKEDIN = """Ad Performance Report (in UTC)
"Report Start: March 1, 2026, 12:00 AM"
"Report End: March 7, 2026, 11:59 PM"
"Date Generated: March 8, 2026, 9:14 AM"

Start Date (in UTC)|Campaign Name|Creative Name|Ad Text|Impressions|Clicks|Conversions|Total Conversion Value
3/1/2026|Spring|Red|"Sale, today

only"|12551|39|4|$1,310.40
3/2/2026|Spring|Blue||2629|0|0|0
"""


def _zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("report.csv"), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


REPORTS = {
    "Google Ads": _GOOGLE.replace("|", ",").encode(),
    "Google Ads, for Excel": _GOOGLE.replace("|", "\t").encode("utf-16"),
    "Google Ads, with decimal commas": _GOOGLE.translate(str.maketrans(",.|", ".,\t"))
    .replace("Impr,", "Impr.")
    .replace("Conv,", "Conv.")
    .encode("utf-16"),
    "Meta": _META.encode(),
    "Microsoft Advertising": _MICROSOFT.replace("\n", "\r\n").encode("utf-8-sig"),
    "Microsoft Advertising, saved by Excel": _MICROSOFT.encode("cp1252"),
    "Microsoft Advertising, zipped": _zipped(_MICROSOFT.encode("utf-8-sig")),
    "LinkedIn": _LINKEDIN.replace("|", "\t").encode("utf-16"),
}
