import java.lang.management.ManagementFactory;
import java.util.Map;

/** What the jobs of Flink and Spark share. */
final class Peer {
    static final int CORES = Runtime.getRuntime().availableProcessors();

    /** Big fetches, and no checksums, which librdkafka does not check by default either. */
    static final Map<String, String> CONSUMER = Map.of(
            "max.poll.records", "10000",
            "max.partition.fetch.bytes", "8388608",
            "receive.buffer.bytes", "-1",
            "fetch.max.wait.ms", "10",
            "check.crcs", "false",
            "enable.metrics.push", "false");

    /** One of the settings that jvm.py was given. */
    static String setting(String name) {
        return System.getProperty("bench." + name);
    }

    interface Job {
        void await() throws Exception;
    }

    /** Prints the seconds until a job has ended, and the CPU seconds that this process used in them. */
    static void time(Job job) throws Exception {
        var system = ManagementFactory.getPlatformMXBean(com.sun.management.OperatingSystemMXBean.class);
        long started = System.nanoTime(), used = system.getProcessCpuTime();
        job.await();
        System.out.println((System.nanoTime() - started) / 1e9 + " " + (system.getProcessCpuTime() - used) / 1e9);
    }
}
