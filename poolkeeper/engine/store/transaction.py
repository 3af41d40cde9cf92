"""The one way in which the ledger changes: some writes, made together if some reads still hold."""

import msgspec
lazy from redis import Redis

SCRIPT = """
local guards, writes = unpack(cjson.decode(ARGV[1]))
for _, guard in ipairs(guards) do
  if tostring(redis.call(unpack(guard[1])) or '') ~= guard[2] then return 0 end
end
for _, write in ipairs(writes) do redis.call(unpack(write)) end
return 1
"""
FIELDS_PER_WRITE = 1000  # Lua's unpack has a small stack.


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


class Transaction:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._guards: list[tuple[tuple[str, ...], str]] = []
        self._writes: list[tuple[str, ...]] = []

    def expect(self, *read: str, gives: str | None) -> None:
        self._guards.append((read, gives or ""))

    def write(self, *command: str) -> None:
        self._writes.append(command)

    def write_fields(self, key: str, records: dict[str, object]) -> None:
        flat = [part for name, record in records.items() for part in (name, encode(record))]
        for start in range(0, len(flat), 2 * FIELDS_PER_WRITE):
            self.write("HSET", key, *flat[start : start + 2 * FIELDS_PER_WRITE])

    def commit(self) -> bool:
        return not self._writes or bool(self._redis.eval(SCRIPT, 0, encode([self._guards, self._writes])))
