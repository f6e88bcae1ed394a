-- A discrete-event simulation of a parcel depot, in which every van, parcel and worker is a coroutine.
-- Stresses creating, resuming and yielding coroutines (through `pcall` too), a binary heap and queues.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local class = support.class

local Queue = class()

function Queue:init()
  self.first, self.last = 1, 0
end

function Queue:size() return self.last - self.first + 1 end

function Queue:push(item)
  self.last = self.last + 1
  self[self.last] = item
end

function Queue:pop()
  local item = self[self.first]
  if item ~= nil then
    self[self.first] = nil
    self.first = self.first + 1
  end
  return item
end

local Event = {}

function Event.__lt(a, b)
  return a.time < b.time or a.time == b.time and a.serial < b.serial
end

local agenda, now, serial = {}, 0, 0

local function schedule(process, delay, value)
  serial = serial + 1
  local event = setmetatable({ time = now + delay, serial = serial, process = process, value = value }, Event)
  local slot = #agenda + 1
  while slot > 1 do
    local parent = math.floor(slot / 2)
    if agenda[parent] < event then break end
    agenda[slot], slot = agenda[parent], parent
  end
  agenda[slot] = event
end

local function next_event()
  local first, moved = agenda[1], table.remove(agenda)
  local count, slot = #agenda, 1
  if count == 0 then return first end
  while slot * 2 <= count do
    local child = slot * 2
    if child < count and agenda[child + 1] < agenda[child] then child = child + 1 end
    if moved < agenda[child] then break end
    agenda[slot], slot = agenda[child], child
  end
  agenda[slot] = moved
  return first
end

local function spawn(body, argument)
  schedule(coroutine.create(body), 0, argument)
end

local function sleep(duration)
  schedule(coroutine.running(), duration)
  coroutine.yield()
end

local function wait_in(queue)
  queue:push((coroutine.running()))
  return coroutine.yield()
end

local Resource = class()

function Resource:init(capacity)
  self.free, self.waiting, self.delay = capacity, Queue(), 0
end

function Resource:acquire()
  if self.free > 0 then
    self.free = self.free - 1
  else
    local since = now
    wait_in(self.waiting)
    self.delay = self.delay + now - since
  end
end

function Resource:release(ok, ...)
  local process = self.waiting:pop()
  if process then
    schedule(process, 0)
  else
    self.free = self.free + 1
  end
  if not ok then error((...), 0) end
  return ...
end

--- Holds one unit of the resource while `action` runs, even if it fails.
function Resource:use(action, ...)
  self:acquire()
  return self:release(pcall(action, ...))
end

local Channel = class()

function Channel:init(capacity)
  self.capacity, self.items, self.senders, self.receivers = capacity, Queue(), Queue(), Queue()
end

function Channel:send(item)
  while self.items:size() >= self.capacity do
    wait_in(self.senders)
  end
  local receiver = self.receivers:pop()
  if receiver then
    schedule(receiver, 0, item)
  else
    self.items:push(item)
  end
end

function Channel:receive()
  local item = self.items:pop()
  if not item then return wait_in(self.receivers) end
  local sender = self.senders:pop()
  if sender then schedule(sender, 0) end
  return item
end

local random, checksum = support.Random(5), support.Checksum()
local docks, scanners, clerks = Resource(4), Resource(6), Resource(2)
local REGIONS = { "north", "east", "south", "west" }
local belts, delivered, unreadable = {}, 0, 0

local function scan(parcel)
  sleep(random:int(2, 6))
  if random:chance(6) then error("unreadable label", 0) end
  return parcel.region, parcel.weight > 25
end

local function handle(parcel)
  local ok, region, heavy = pcall(scanners.use, scanners, scan, parcel)
  if not ok then
    unreadable = unreadable + 1
    clerks:use(sleep, random:int(10, 30))
    return handle(parcel)
  end
  sleep(heavy and 12 or 4)
  belts[region]:send(parcel)
end

local function cargo(count)
  return coroutine.wrap(function()
    for _ = 1, count do
      coroutine.yield({ region = random:pick(REGIONS), weight = random:int(1, 30), arrived = now })
    end
  end)
end

local function van(count)
  docks:use(function()
    for parcel in cargo(count) do
      sleep(random:int(1, 4))
      spawn(handle, parcel)
    end
  end)
end

local function loader(belt)
  while true do
    local weight = 0
    while weight < 300 do
      local parcel = belt:receive()
      sleep(random:int(1, 5))
      weight, delivered = weight + parcel.weight, delivered + 1
      checksum:number(now - parcel.arrived)
    end
    sleep(random:int(20, 60))
  end
end

for _, region in ipairs(REGIONS) do
  belts[region] = Channel(8)
  spawn(loader, belts[region])
  spawn(loader, belts[region])
end

spawn(function(vans)
  for _ = 1, vans do
    spawn(van, random:int(5, 35))
    sleep(random:int(1, 40))
  end
end, support.scaled(4000, 2))

for event in next_event do
  now = event.time
  assert(coroutine.resume(event.process, event.value))
end
checksum:number(docks.delay + scanners.delay + clerks.delay)
checksum:report("%d parcels in %d ticks, %d relabelled", delivered, now, unreadable)
