# Runs a driver's job: `driver.rb JOB SIZE ROUNDS`.

#: (String, Integer) -> String
def sample(extension, copies)
  File.read("sample.#{extension}", encoding: "UTF-8") * copies
end

#: (Integer, Integer) -> String
def words(start, length)
  sample("txt", 1 + ((start + length) >> 20)).byteslice(start, length)
end

#: () -> void
def run
  puts "ready"
  $stdout.flush
  Integer(ARGV[2]).times { send(ARGV[0], Integer(ARGV[1])) }
end
