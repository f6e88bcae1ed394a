-- Places queens on a chessboard so that none attacks another. A coroutine yields each solution from deep inside
-- the search, so a plain `for` loop can walk them.
--
--   gradal examples/queens.lua [SIZE]    the side of the board (13)

local size = math.tointeger(arg[1] or 13)

local function solutions()
  local queens, board = {}, (1 << size) - 1

  -- Each mask has a bit for every square of this row that is attacked from one direction.
  local function place(row, straight, left, right)
    if row > size then return coroutine.yield(queens) end
    local free = board & ~(straight | left | right)
    while free ~= 0 do
      local square = free & -free
      free, queens[row] = free ~ square, square
      place(row + 1, straight | square, (left | square) << 1, (right | square) >> 1)
    end
  end

  return coroutine.wrap(function() place(1, 0, 0, 0) end)
end

local function draw(queens)
  for _, square in ipairs(queens) do
    for column = 0, size - 1 do
      io.write(square == 1 << column and " Q" or " .")
    end
    io.write("\n")
  end
end

local started, count = os.clock(), 0
for queens in solutions() do
  count = count + 1
  if count == 1 then draw(queens) end
end
print(("%d queens can be placed in %d ways."):format(size, count))
io.stderr:write(("%.2f s\n"):format(os.clock() - started))
