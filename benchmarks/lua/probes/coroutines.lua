-- Keeps 100,000 coroutines suspended three calls deep, for a measure of peak memory. Each function is hot long
-- before the last coroutine starts, and none of the calls is a tail call.

local COUNT = 100000

local function inner(value) return coroutine.yield(value) + 1 end
local function middle(value) return inner(value) + 1 end
local function outer(value) return middle(value) + 1 end

local suspended = {}
for i = 1, COUNT do
  suspended[i] = coroutine.create(outer)
  assert(coroutine.resume(suspended[i], i))
end
for i = 1, COUNT do
  assert(select(2, coroutine.resume(suspended[i], i)) == i + 3)
end
