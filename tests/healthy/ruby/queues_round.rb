# Looks at three queues in turn under a mutex. A job arrives every second.
# Weak point: the round runs blocks, takes a lock and counts its misses.
$stdout.sync = true
queues = Array.new(3) { Queue.new }
lock = Mutex.new
Thread.new do
  30.times do |job|
    sleep 1
    queues[job % 3] << job
  end
end

done = []
misses = 0
puts "ready"
while done.size < 30
  queues.each do |queue|
    lock.synchronize { queue.empty? ? misses += 1 : done << queue.pop }
  end
end
puts misses
