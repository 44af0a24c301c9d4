"""The settings that Drover itself acts on."""

from gateway import data
from gateway.management.model import Setting
from gateway.management.records import Records


class Settings:
    def __init__(self, records: Records[Setting]) -> None:
        self.records = records

    def text(self, name: str) -> str:
        stored = self.records.by_id.get(name)
        return (stored and stored.value) or str(data.load("settings")["Setting"][name])

    def number(self, name: str) -> int:
        text = self.text(name)
        return int(text if is_number(text) else data.load("settings")["Setting"][name])

    def public(self) -> list[Setting]:
        return [each for name in data.load("settings")["public"] if (each := self.records.by_id.get(name))]

    async def set(self, name: str, value: str) -> None:
        if self.text(name) != value:
            await self.records.patch(name, {"value": value, "customized": True, "source": "db"})


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 8
