# Interns a symbol over and over until a deadline, comparing Time objects.
# Weak point: the clock's value is wrapped in an object, and scaled before it is compared.
$stdout.sync = true
deadline = Time.now + 30
rounds = 0
puts "ready"
until Time.now >= deadline
  1000.times { "status".to_sym }
  rounds += 1
end
puts rounds
