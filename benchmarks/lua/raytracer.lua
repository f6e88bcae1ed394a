-- A recursive ray tracer with shadows and reflections.
-- Stresses operator metamethods, small immutable objects, inheritance and polymorphic calls.

local support = dofile((arg[0]:gsub("[^/]+$", "lib/support.lua")))
local class = support.class
local EPSILON = 1e-6

local Vector = {}
Vector.__index = Vector

local function vector(x, y, z)
  return setmetatable({ x = x, y = y, z = z }, Vector)
end

function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y, a.z + b.z) end
function Vector.__sub(a, b) return vector(a.x - b.x, a.y - b.y, a.z - b.z) end
function Vector.__unm(a) return vector(-a.x, -a.y, -a.z) end

function Vector.__mul(a, b)
  if type(b) == "number" then return vector(a.x * b, a.y * b, a.z * b) end
  return vector(a.x * b.x, a.y * b.y, a.z * b.z)
end

function Vector:dot(other) return self.x * other.x + self.y * other.y + self.z * other.z end
function Vector:length() return math.sqrt(self:dot(self)) end
function Vector:unit() return self * (1 / self:length()) end
function Vector:reflect(normal) return self - normal * (2 * self:dot(normal)) end

function Vector:cross(other)
  return vector(
    self.y * other.z - self.z * other.y, self.z * other.x - self.x * other.z, self.x * other.y - self.y * other.x)
end

local BLACK, WHITE, SKY = vector(0, 0, 0), vector(1, 1, 1), vector(0.4, 0.6, 0.9)

local Material = class()

function Material:init(color, reflectance)
  self.color, self.reflectance = color, reflectance
end

function Material:color_at() return self.color end

local Checkered = class(Material)

function Checkered:color_at(point)
  return (math.floor(point.x) + math.floor(point.z)) % 2 == 0 and self.color or self.color * 0.2
end

local Shape = class()

function Shape:init(material)
  self.material = material
end

function Shape:intersect(ray)
  local distance = self:distance(ray)
  if distance and distance > EPSILON then return { shape = self, distance = distance } end
end

local Sphere = class(Shape)

function Sphere:init(center, radius, material)
  Shape.init(self, material)
  self.center, self.radius = center, radius
end

function Sphere:distance(ray)
  local offset = self.center - ray.origin
  local along = offset:dot(ray.direction)
  local discriminant = self.radius * self.radius - offset:dot(offset) + along * along
  return discriminant >= 0 and along - math.sqrt(discriminant)
end

function Sphere:normal_at(point) return (point - self.center):unit() end

local Plane = class(Shape)

function Plane:init(point, normal, material)
  Shape.init(self, material)
  self.point, self.normal = point, normal:unit()
end

function Plane:distance(ray)
  local slope = self.normal:dot(ray.direction)
  return math.abs(slope) > EPSILON and (self.point - ray.origin):dot(self.normal) / slope
end

function Plane:normal_at() return self.normal end

local Disc = class(Plane)

function Disc:init(center, normal, radius, material)
  Plane.init(self, center, normal, material)
  self.radius = radius
end

function Disc:distance(ray)
  local distance = Plane.distance(self, ray)
  return distance and (ray.origin + ray.direction * distance - self.point):length() < self.radius and distance
end

local Scene = class()

function Scene:init(shapes, lights)
  self.shapes, self.lights = shapes, lights
end

function Scene:nearest(ray)
  local nearest
  for _, shape in ipairs(self.shapes) do
    local hit = shape:intersect(ray)
    if hit and (not nearest or hit.distance < nearest.distance) then nearest = hit end
  end
  return nearest
end

function Scene:trace(ray, depth)
  local hit = self:nearest(ray)
  if not hit then return SKY * math.max(0.2, 1 - ray.direction.y) end
  local point = ray.origin + ray.direction * hit.distance
  local normal, material = hit.shape:normal_at(point), hit.shape.material
  if normal:dot(ray.direction) > 0 then normal = -normal end
  local mirrored = ray.direction:reflect(normal)
  local color = material:color_at(point) * 0.1
  for _, light in ipairs(self.lights) do
    local path = light.position - point
    local direction = path:unit()
    local incidence = direction:dot(normal)
    if incidence > 0 then
      local blocker = self:nearest({ origin = point, direction = direction })
      if not blocker or blocker.distance > path:length() then
        local shine = math.max(0, direction:dot(mirrored))
        for _ = 1, 5 do
          shine = shine * shine
        end
        color = color + light.color * (material:color_at(point) * incidence + WHITE * shine)
      end
    end
  end
  if depth > 0 and material.reflectance > 0 then
    color = color + self:trace({ origin = point, direction = mirrored }, depth - 1) * material.reflectance
  end
  return color
end

local function camera(eye, target)
  local forward = (target - eye):unit()
  local right = vector(0, 1, 0):cross(forward):unit()
  local up = forward:cross(right)
  return function(u, v)
    return { origin = eye, direction = (forward + right * u + up * v):unit() }
  end
end

local random, checksum = support.Random(3), support.Checksum()

local shapes = {
  Plane(BLACK, vector(0, 1, 0), Checkered(WHITE, 0.25)),
  Disc(vector(-2, 2, 5), vector(0.4, 0, -1), 2, Material(vector(0.1, 0.1, 0.1), 0.9)),
}
for i = 1, 7 do
  local radius = 0.3 + random:float() * 0.6
  local color = vector(random:float(), random:float(), random:float())
  table.insert(shapes, Sphere(vector(i - 4, radius, random:float() * 5 - 2), radius, Material(color, i % 3 * 0.3)))
end
local scene = Scene(shapes, {
  { position = vector(-5, 8, -4), color = vector(0.7, 0.6, 0.5) },
  { position = vector(6, 5, -2), color = vector(0.3, 0.3, 0.5) },
})

local function level(intensity)
  return math.floor(math.min(1, intensity) * 255 + 0.5)
end

local size = support.scaled_side(160, 4)
local ray_through = camera(vector(0.5, 2.5, -7), vector(0, 0.7, 0))
for y = 1, size do
  local row = {}
  for x = 1, size do
    local color = scene:trace(ray_through(x / size - 0.5, 0.5 - y / size), 4)
    row[x] = string.char(level(color.x), level(color.y), level(color.z))
  end
  checksum:text(table.concat(row))
end
checksum:report("%dx%d pixels", size, size)
