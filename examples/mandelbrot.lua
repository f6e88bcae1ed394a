-- Draws the Mandelbrot set in the terminal, averaging many samples for each character.
--
--   gradal examples/mandelbrot.lua [SAMPLES]    samples along each side of a character (12)
--
-- Try it with --no-jit too.

local samples = math.tointeger(arg[1] or 12)
local COLUMNS, ROWS, LIMIT = 78, 33, 500
local SHADES = " .,:;-=+*#%@"

local function escape_time(real, imaginary)
  local x, y = 0.0, 0.0
  for step = 1, LIMIT do
    x, y = x * x - y * y + real, 2 * x * y + imaginary
    if x * x + y * y > 4 then return step end
  end
  return LIMIT
end

local started, steps = os.clock(), 0
for row = 0, ROWS - 1 do
  local line = {}
  for column = 0, COLUMNS - 1 do
    local sum = 0
    for sample = 0, samples * samples - 1 do
      local across = (column + (sample % samples + 0.5) / samples) / COLUMNS
      local down = (row + (sample // samples + 0.5) / samples) / ROWS
      sum = sum + escape_time(2.8 * across - 2.1, 2.4 * down - 1.2)
    end
    local darkness = math.log(sum / samples ^ 2, LIMIT)
    local shade = 1 + math.floor(darkness ^ 1.5 * (#SHADES - 1))
    line[#line + 1] = SHADES:sub(shade, shade)
    steps = steps + sum
  end
  print(table.concat(line))
end
io.stderr:write(("%d steps in %.2f s\n"):format(steps, os.clock() - started))
