-- Three equal stars chase each other around a figure of eight.
--
--   gradal examples/orbits.lua [STEPS]    steps for one whole orbit (300000)
--
-- Every vector operation below calls a metamethod and makes a table. Try it with --no-jit too.

local steps = math.tointeger(arg[1] or 300000)
local PERIOD, COLUMNS, ROWS = 6.3259, 72, 15

local Vector = {}
Vector.__index = Vector

local function vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__sub(a, b) return vector(a.x - b.x, a.y - b.y) end
function Vector.__mul(a, factor) return vector(a.x * factor, a.y * factor) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

-- The well-known initial conditions of this orbit, for unit masses and unit gravity.
local position, velocity = vector(0.97000436, -0.24308753), vector(-0.93240737, -0.86473146)
local stars = {
  { position = position, velocity = velocity * -0.5 },
  { position = position * -1.0, velocity = velocity * -0.5 },
  { position = vector(0.0, 0.0), velocity = velocity },
}

local function advance(time)
  for i, star in ipairs(stars) do
    for j = i + 1, #stars do
      local other = stars[j]
      local offset = other.position - star.position
      local distance = offset:length()
      local pull = offset * (time / (distance * distance * distance))
      star.velocity, other.velocity = star.velocity + pull, other.velocity - pull
    end
    star.position = star.position + star.velocity * time
  end
end

local sky = {}
local function plot(point, mark)
  sky[math.floor((0.4 - point.y) / 0.8 * ROWS) * COLUMNS + math.floor((point.x + 1.15) / 2.3 * COLUMNS)] = mark
end

local started = os.clock()
for _ = 1, steps do
  advance(PERIOD / steps)
  plot(stars[1].position, ".")
end
for _, star in ipairs(stars) do
  plot(star.position, "@")
end

for row = 0, ROWS - 1 do
  for column = 0, COLUMNS - 1 do
    io.write(sky[row * COLUMNS + column] or " ")
  end
  io.write("\n")
end
print(("After one orbit, the first star is %.5f from where it began."):format((stars[1].position - position):length()))
io.stderr:write(("%d steps in %.2f s\n"):format(steps, os.clock() - started))
