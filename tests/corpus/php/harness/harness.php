<?php
// Runs a driver's job: `driver.php JOB SIZE ROUNDS`.

spl_autoload_register(function (string $class): void {
    $file = strtr($class, '\\', '/') . '.php';
    if (is_file($file)) {
        require $file;
    }
});

function sample(string $extension, int $copies): string
{
    return str_repeat(file_get_contents("sample.$extension"), $copies);
}

function run(): void
{
    [, $job, $size, $rounds] = $_SERVER['argv'];
    echo "ready\n";
    for ($round = 0; $round < (int) $rounds; $round++) {
        $job((int) $size);
    }
}
