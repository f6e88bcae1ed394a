-- Generates cave maps and routes walkers, swimmers and fliers across them with A* and flood fill.
-- Stresses two-dimensional arrays, tables keyed by objects, iterator closures and a heap with a comparator.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local class = support.class

local Heap = class()

function Heap:init(before)
  self.items, self.before = {}, before
end

function Heap:push(item)
  local items = self.items
  local slot = #items + 1
  items[slot] = item
  while slot > 1 do
    local parent = math.floor(slot / 2)
    if not self.before(items[slot], items[parent]) then break end
    items[slot], items[parent] = items[parent], items[slot]
    slot = parent
  end
end

function Heap:pop()
  local items = self.items
  local top, slot = items[1], 1
  if not top then return nil end
  items[1] = items[#items]
  items[#items] = nil
  while true do
    local best = slot
    for child = slot * 2, math.min(slot * 2 + 1, #items) do
      if self.before(items[child], items[best]) then best = child end
    end
    if best == slot then return top end
    items[slot], items[best] = items[best], items[slot]
    slot = best
  end
end

local DIRECTIONS = { { 1, 0 }, { 0, 1 }, { -1, 0 }, { 0, -1 }, { 1, 1 }, { -1, 1 }, { -1, -1 }, { 1, -1 } }

local Map = class()

function Map:init(size, random)
  self.rows = {}
  for y = 1, size do
    self.rows[y] = {}
    for x = 1, size do
      self.rows[y][x] = { x = x, y = y, terrain = random:chance(50) and "rock" or "floor" }
    end
  end
  for _ = 1, 3 do
    self:erode()
  end
  for _ = 1, size do
    local terrain, tile = random:pick({ "water", "mud" }), random:pick(random:pick(self.rows))
    for _ = 1, size / 3 do
      tile.terrain = terrain
      tile = self:at(tile.x + random:int(-1, 1), tile.y + random:int(-1, 1)) or tile
    end
  end
end

function Map:at(x, y)
  local row = self.rows[y]
  return row and row[x]
end

--- Iterates over the tiles around `tile`, with the length of the step to each.
function Map:neighbours(tile)
  local index = 0
  return function()
    while index < #DIRECTIONS do
      index = index + 1
      local neighbour = self:at(tile.x + DIRECTIONS[index][1], tile.y + DIRECTIONS[index][2])
      if neighbour then return neighbour, index <= 4 and 10 or 14 end
    end
  end
end

function Map:erode()
  local changes = {}
  for _, row in ipairs(self.rows) do
    for _, tile in ipairs(row) do
      local rocks = 0
      for neighbour in self:neighbours(tile) do
        if neighbour.terrain == "rock" then rocks = rocks + 1 end
      end
      if rocks ~= 4 then changes[tile] = rocks > 4 and "rock" or "floor" end
    end
  end
  for tile, terrain in pairs(changes) do
    tile.terrain = terrain
  end
end

local Walker = class()
Walker.costs = { floor = 1, mud = 3 }

function Walker:init(map) self.map = map end
function Walker:cost(tile) return self.costs[tile.terrain] end

function Walker:estimate(from, to)
  local dx, dy = math.abs(from.x - to.x), math.abs(from.y - to.y)
  return 10 * math.max(dx, dy) + 4 * math.min(dx, dy)
end

function Walker:route(start, goal)
  local open = Heap(function(a, b) return a.priority < b.priority end)
  local spent, came_from, closed = { [start] = 0 }, {}, {}
  open:push({ tile = start, priority = 0 })
  for entry in open.pop, open do
    local tile = entry.tile
    if tile == goal then
      local path = {}
      while tile do
        table.insert(path, 1, tile)
        tile = came_from[tile]
      end
      return path, spent[goal]
    elseif not closed[tile] then
      closed[tile] = true
      for neighbour, length in self.map:neighbours(tile) do
        local cost = self:cost(neighbour)
        local total = cost and spent[tile] + cost * length
        if total and total < (spent[neighbour] or math.huge) then
          spent[neighbour], came_from[neighbour] = total, tile
          open:push({ tile = neighbour, priority = total + self:estimate(neighbour, goal) })
        end
      end
    end
  end
  return nil, "unreachable"
end

function Walker:count_within(start, steps)
  local queue, distance, count = { start }, { [start] = 0 }, 0
  while #queue > 0 do
    local tile = table.remove(queue, 1)
    count = count + 1
    for neighbour in self.map:neighbours(tile) do
      if distance[tile] < steps and not distance[neighbour] and self:cost(neighbour) then
        distance[neighbour] = distance[tile] + 1
        table.insert(queue, neighbour)
      end
    end
  end
  return count
end

local Swimmer = class(Walker)
Swimmer.costs = { floor = 2, mud = 2, water = 1 }

local Flier = class(Walker)
function Flier:cost(tile) return tile.terrain ~= "rock" and 1 or nil end

local random, checksum = support.Random(7), support.Checksum()
local size = math.min(64, support.scaled_side(200, 8))
local map, found, failed = nil, 0, 0

local function open_tile(unit)
  while true do
    local tile = random:pick(random:pick(map.rows))
    if unit:cost(tile) then return tile end
  end
end

for trip = 1, support.scaled(300, 3) do
  if trip % 40 == 1 then map = Map(size, random) end
  local unit = random:pick({ Walker, Swimmer, Flier })(map)
  local start = open_tile(unit)
  local path, result = unit:route(start, open_tile(unit))
  if path then
    found = found + 1
    checksum:number(result + #path)
  else
    failed = failed + 1
    checksum:text(result)
  end
  checksum:number(unit:count_within(start, 12))
end
checksum:report("%d routes found, %d unreachable", found, failed)
