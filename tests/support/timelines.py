"""Reads back the pages of a timeline, with a parser that knows nothing of how they are written."""

from dataclasses import dataclass, field
from html.parser import HTMLParser


@dataclass
class Page:
    start: int
    end: int
    lanes: dict = field(default_factory=dict)
    """By lane and then by key, the attributes and title of each record."""

    @property
    def records(self):
        return {key: record for lane in self.lanes.values() for key, record in lane.items()}


class Document(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.pages, self.tags, self._record = [], set(), None
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.tags.add(tag)
        if tag == "section":
            assert attrs["data-page"] == str(len(self.pages) + 1)
            self.pages.append(Page(int(attrs["data-start"]), int(attrs["data-end"])))
        elif tag == "g":
            self._lane = self.pages[-1].lanes[attrs["data-lane"]] = {}
        elif tag == "rect":
            assert attrs["data-key"] not in self._lane
            self._record = {name: float(attrs[name]) for name in ("x", "y", "width")}
            self._record["colour"] = attrs["class"]
            self._lane[attrs["data-key"]] = self._record

    def handle_data(self, data):
        if self._record is not None:
            self._record["title"] = self._record.get("title", "") + data

    def handle_endtag(self, tag):
        self._record = None
