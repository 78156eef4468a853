-- wrk script: sends the requests of a file (a line with the length, then the bytes) in a cycle.
-- The clock stops at the last answer, so that a slow request cut off by the end costs nothing.
local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds; long nanoseconds; } moment;
  int clock_gettime(int clock, moment *now);
]])
local CLOCK_MONOTONIC, moment = 1, ffi.new("moment")

local function now()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanoseconds) / 1e9
end

local requests, sent, started, worker = {}, 0, nil, nil
local NEW_ID, has_ids = ("@"):rep(16), nil -- each request gets random text in its place
answered, failed, seconds = 0, 0, 0

function setup(thread)
  worker = thread
end

function init(args)
  local file = assert(io.open(args[1], "rb"))
  for length in file:lines() do
    requests[#requests + 1] = file:read(tonumber(length))
  end
  file:close()
  has_ids = requests[1]:find(NEW_ID, 1, true)
  math.randomseed(now() * 1000)
end

function request()
  -- wrk asks for one request to inspect before it connects.
  if sent <= 1 then started = now() end
  sent = sent + 1
  local next_one = requests[sent % #requests + 1]
  if not has_ids then return next_one end
  return (next_one:gsub(NEW_ID, string.format("%08x%08x", math.random(0, 2 ^ 31), math.random(0, 2 ^ 31))))
end

function response(status)
  if status >= 200 and status < 300 then answered = answered + 1 else failed = failed + 1 end
  seconds = now() - started
end

function done(summary)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print(string.format('{"answered": %d, "failed": %d, "seconds": %f}',
    worker:get("answered"), worker:get("failed") + broken, worker:get("seconds")))
end
