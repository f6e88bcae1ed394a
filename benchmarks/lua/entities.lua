-- The update loop of a shooter on an entity-component system, with a spatial hash, an event bus and timers.
-- Stresses objects of many shapes that gain and lose fields, callbacks with varargs, and steady garbage.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local class = support.class
local ARENA, CELL, STEP = 400, 25, 1 / 30

local random, checksum = support.Random(8), support.Checksum()

local World = class()

function World:init(...)
  self.systems, self.changed, self.listeners, self.timers = { ... }, {}, {}, {}
  self.frame, self.spawned = 0, 0
end

function World:spawn(entity)
  self.spawned = self.spawned + 1
  entity.id = self.spawned
  table.insert(self.changed, entity)
end

function World:set(entity, component, value)
  entity[component] = value
  table.insert(self.changed, entity)
end

function World:on(event, listener)
  self.listeners[event] = self.listeners[event] or {}
  table.insert(self.listeners[event], listener)
end

function World:emit(event, ...)
  for _, listener in ipairs(self.listeners[event]) do
    listener(...)
  end
end

function World:after(frames, action)
  local due = self.frame + frames
  self.timers[due] = self.timers[due] or {}
  table.insert(self.timers[due], action)
end

function World:update()
  self.frame = self.frame + 1
  for _, action in ipairs(self.timers[self.frame] or {}) do
    action()
  end
  self.timers[self.frame] = nil
  local changed = self.changed
  self.changed = {}
  for _, system in ipairs(self.systems) do
    for _, entity in ipairs(changed) do
      system:refresh(entity)
    end
    system:update(self)
  end
end

local System = class()

function System:init(...)
  self.required, self.members, self.slots = { ... }, {}, {}
end

function System:wants(entity)
  for _, component in ipairs(self.required) do
    if not entity[component] then return false end
  end
  return not entity.dead
end

function System:refresh(entity)
  local members, slot, wanted = self.members, self.slots[entity], self:wants(entity)
  if wanted and not slot then
    members[#members + 1] = entity
    self.slots[entity] = #members
  elseif slot and not wanted then
    local last = members[#members]
    members[slot], self.slots[last] = last, slot
    members[#members], self.slots[entity] = nil, nil
  end
end

function System:update(world)
  for _, entity in ipairs(self.members) do
    self:process(entity, world)
  end
end

local function direction(from, to)
  local dx, dy = to.x - from.x, to.y - from.y
  local distance = math.sqrt(dx * dx + dy * dy) + 0.001
  return dx / distance, dy / distance, distance
end

local Grid = class(System)

function Grid:update(world)
  self.buckets = {}
  System.update(self, world)
end

function Grid:process(entity)
  local key = math.floor(entity.position.x / CELL) * 1000 + math.floor(entity.position.y / CELL)
  self.buckets[key] = self.buckets[key] or {}
  table.insert(self.buckets[key], entity)
end

function Grid:each_near(position, radius, visit)
  for column = math.floor((position.x - radius) / CELL), math.floor((position.x + radius) / CELL) do
    for row = math.floor((position.y - radius) / CELL), math.floor((position.y + radius) / CELL) do
      local bucket = self.buckets[column * 1000 + row]
      for i = 1, bucket and #bucket or 0 do
        local _, _, distance = direction(position, bucket[i].position)
        if distance < radius and not bucket[i].dead then visit(bucket[i], distance) end
      end
    end
  end
end

local grid = Grid("position", "health")

local Movement = class(System)

function Movement:process(entity)
  local position, velocity = entity.position, entity.velocity
  local step = entity.frozen and STEP / 4 or STEP
  position.x = position.x + velocity.x * step
  position.y = position.y + velocity.y * step
  if position.x < 0 or position.x > ARENA then velocity.x = position.x < 0 and 20 or -20 end
  if position.y < 0 or position.y > ARENA then velocity.y = position.y < 0 and 20 or -20 end
end

local states = {}

function states.patrol(ship)
  local nearest = math.huge
  grid:each_near(ship.position, 45, function(other, distance)
    if other.team ~= ship.team and distance < nearest then ship.brain.target, nearest = other, distance end
  end)
  return ship.brain.target and "attack" or "patrol"
end

function states.attack(ship, world)
  local brain = ship.brain
  if brain.target.dead then
    brain.target = nil
    return "patrol"
  end
  local dx, dy, distance = direction(ship.position, brain.target.position)
  if ship.velocity then
    ship.velocity.x, ship.velocity.y = ship.velocity.x * 0.9 + dx * 3, ship.velocity.y * 0.9 + dy * 3
  end
  if distance > 40 then return "attack" end
  world:spawn({
    position = { x = ship.position.x, y = ship.position.y },
    velocity = { x = dx * 90, y = dy * 90 },
    shot = { team = ship.team, damage = random:int(4, 12), effect = ship.ammunition },
    lifetime = 20,
  })
  world:after(random:int(8, 16), function() brain.state = "attack" end)
  return "reload"
end

function states.reload() return "reload" end

local Thinking = class(System)

function Thinking:process(entity, world)
  entity.brain.state = states[entity.brain.state](entity, world)
end

local Shots = class(System)

function Shots:process(entity, world)
  grid:each_near(entity.position, 5, function(other)
    if other.team ~= entity.shot.team and not entity.dead then
      world:set(entity, "dead", true)
      world:emit("hit", other, entity.shot.damage, entity.shot.effect)
    end
  end)
end

local Burning = class(System)

function Burning:process(entity, world)
  if world.frame % 5 == 0 then world:emit("hit", entity, 1) end
end

local Ageing = class(System)

function Ageing:process(entity, world)
  entity.lifetime = entity.lifetime - 1
  if entity.lifetime <= 0 then world:set(entity, "dead", true) end
end

local world = World(
  grid, Thinking("brain"), Movement("position", "velocity"), Shots("shot"), Burning("burning"), Ageing("lifetime"))

local function drift(speed)
  return { x = (random:float() - 0.5) * speed, y = (random:float() - 0.5) * speed }
end

local function launch(team)
  local ship = { team = team, position = { x = random:float() * ARENA, y = random:float() * ARENA } }
  if random:chance(80) then ship.velocity = drift(60) else ship.armour = 3 end
  if random:chance(40) then ship.ammunition = random:pick({ "burning", "frozen" }) end
  ship.health, ship.brain = 60, { state = "patrol" }
  world:spawn(ship)
end

local losses = { red = 0, blue = 0 }

world:on("hit", function(ship, damage)
  ship.health = ship.health - math.max(1, damage - (ship.armour or 0))
  if ship.health <= 0 and not ship.dead then
    world:set(ship, "dead", true)
    world:emit("destroyed", ship)
  end
end)

world:on("hit", function(ship, _, effect)
  if effect and not ship[effect] then
    world:set(ship, effect, true)
    world:after(30, function() world:set(ship, effect, nil) end)
  end
end)

world:on("destroyed", function(ship)
  losses[ship.team] = losses[ship.team] + 1
  checksum:number(ship.id + ship.position.x)
  for _ = 1, 8 do
    local position = { x = ship.position.x, y = ship.position.y }
    world:spawn({ position = position, velocity = drift(80), lifetime = random:int(10, 40) })
  end
  world:after(15, function() launch(ship.team) end)
end)

for i = 1, math.min(200, support.scaled(8000, 16)) do
  launch(i % 2 == 0 and "red" or "blue")
end
for _ = 1, support.scaled(1300, 20) do
  world:update()
end
for _, ship in ipairs(grid.members) do
  checksum:number(ship.position.y + ship.health)
end
checksum:report("%d entities, red lost %d, blue lost %d", world.spawned, losses.red, losses.blue)
