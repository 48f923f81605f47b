import java.net.BindException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.Random;
import java.util.TreeSet;
import java.util.stream.Collectors;

/**
 * Prints COUNT free loopback ports on one line. They lie below the ephemeral range, so that no
 * outgoing connection takes one before its broker listens, or while that broker is down.
 */
public class FreePorts {
    public static void main(String[] args) throws Exception {
        var loopback = InetAddress.getByName("127.0.0.1");
        var random = new Random();
        var ports = new TreeSet<Integer>();
        while (ports.size() < Integer.parseInt(args[0])) {
            try (var socket = new ServerSocket(20000 + random.nextInt(12000), 1, loopback)) {
                ports.add(socket.getLocalPort());
            } catch (BindException taken) {
                // Draw again.
            }
        }
        System.out.println(ports.stream().map(String::valueOf).collect(Collectors.joining(" ")));
    }
}
