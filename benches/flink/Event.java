import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** One event of Nexmark. `events.rs` describes its fields, and writes the file. */
public final class Event {
    static final byte PERSON = 0;
    static final byte AUCTION = 1;
    static final byte BID = 2;

    public byte kind;
    public long id;
    public long person;
    public long amount;
    public long time;
    public String name;
    public String city;
    public String state;

    public Event() {}

    static Event[] readAll(Path file) throws IOException {
        try (DataInputStream in = new DataInputStream(new BufferedInputStream(Files.newInputStream(file)))) {
            Event[] all = new Event[in.readInt()];
            for (int index = 0; index < all.length; index++) {
                Event event = new Event();
                event.kind = in.readByte();
                event.id = in.readLong();
                event.person = in.readLong();
                event.amount = in.readLong();
                event.time = in.readLong();
                if (event.kind == PERSON) {
                    event.name = in.readUTF();
                    event.city = in.readUTF();
                    event.state = in.readUTF();
                }
                all[index] = event;
            }
            return all;
        }
    }
}
