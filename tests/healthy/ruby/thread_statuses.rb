# Tallies the statuses of its download threads until none is left asleep.
# Weak point: each pass builds an array and a hash, and the awaited state is the interpreter's own.
$stdout.sync = true
downloads = [10, 20, 30].map { |seconds| Thread.new { sleep seconds } }
puts "ready"
tally = {}
tally = downloads.map(&:status).tally until tally[false] == downloads.size
