"""Common knowledge about labels. All of it is model-written, and none is taken from a data set's ontology."""


def _lists(**groups: str) -> dict[str, list[str]]:
    """An underscore stands for a space, and +name for all of an earlier group."""
    found: dict[str, list[str]] = {}
    for name, text in groups.items():
        entries = text.replace("_", "~").split()
        members = (found[entry[1:]] if entry[0] == "+" else [entry.replace("~", " ")] for entry in entries)
        found[name.replace("_", " ")] = list(dict.fromkeys(member for group in members for member in group))
    return found


HYPERNYMS = _lists(
    man="guy gentleman policeman fisherman",
    woman="lady",
    child="boy girl baby toddler",
    player="batter catcher pitcher goalie",
    person="""+man +woman +child +player man woman child player people athlete skier snowboarder surfer skater
        skateboarder cyclist biker jockey umpire referee coach spectator pedestrian passenger driver pilot chef worker
        officer soldier student teacher doctor nurse waiter farmer tourist visitor customer employee vendor mother
        father daughter son bride groom teenager cowboy swimmer""",
    dog="puppy poodle",
    cat="kitten",
    cow="bull calf cattle",
    bird="""duck goose seagull pigeon eagle owl parrot swan penguin ostrich flamingo pelican crow hawk peacock rooster
        hen""",
    insect="bee butterfly ant beetle bug",
    pet="+dog +cat dog cat hamster rabbit parrot",
    animal="""+pet +cow +bird +insect cow bird insect horse pony sheep lamb goat pig donkey elephant giraffe zebra bear
        polar_bear panda lion tiger deer antelope moose monkey gorilla rhino hippo camel fox wolf squirrel bunny
        kangaroo frog snake turtle lizard alligator fish shark whale dolphin spider""",
    car="taxi suv sedan jeep minivan",
    aircraft="airplane jet helicopter",
    boat="sailboat canoe kayak yacht",
    watercraft="+boat boat ship",
    vehicle="""+car +aircraft +watercraft car bus truck van train locomotive train_car trailer tractor wagon ambulance
        motorcycle scooter bicycle""",
    furniture="""chair armchair table desk bed couch ottoman stool bench cabinet cupboard drawer dresser shelf bookshelf
        bookcase nightstand closet wardrobe tv_stand entertainment_center""",
    appliance="""refrigerator freezer stove oven microwave toaster blender dishwasher coffee_maker mixer cooker dryer
        washing_machine heater radiator air_conditioner""",
    device="""laptop computer monitor screen keyboard mouse computer_mouse phone television remote remote_control
        controller camera speaker printer radio tablet headphones earphones microphone calculator projector router
        charger console""",
    shoe="sneaker boot sandal slipper flip_flop cleat",
    footwear="+shoe shoe",
    headwear="hat cap helmet beanie",
    clothing="""shirt t-shirt blouse jersey tank_top sweater sweatshirt hoodie jacket coat blazer vest suit dress gown
        skirt pants jeans shorts leggings sock glove hat cap scarf uniform outfit costume apron robe pajamas wetsuit
        swimsuit bikini""",
    jewelry="necklace bracelet earring ring",
    accessory="+jewelry glasses sunglasses watch belt tie",
    tub="bathtub",
    bag="backpack purse handbag",
    fruit="""apple banana orange lemon lime pear peach plum grape strawberry blueberry raspberry blackberry berry cherry
        melon watermelon pineapple mango kiwi""",
    vegetable="""carrot broccoli onion tomato potato lettuce pepper cabbage cauliflower cucumber spinach celery corn pea
        bean beet eggplant zucchini squash asparagus artichoke radish pickle olive""",
    meat="ham bacon beef pork steak sausage pepperoni chicken meatball",
    dessert="cake cupcake cookie pie brownie ice_cream donut pudding",
    baked_good="bread bun bagel biscuit muffin croissant pastry donut cookie",
    food="""+fruit +vegetable +meat +dessert fruit vegetable meat dessert bread bun bagel biscuit muffin pastry toast
        pizza sandwich burger hamburger hot_dog fries salad soup stew rice pasta noodle egg cheese cereal mushroom
        shrimp nut chocolate candy pancake""",
    drink="coffee tea juice soda beer wine milk smoothie",
    utensil="fork knife spoon spatula ladle whisk tongs chopstick",
    container="box bottle jar bowl basket cup mug can bucket crate vase",
    toy="doll teddy_bear stuffed_animal stuffed_bear stuffed_dog",
    tool="hammer screwdriver wrench scissors shovel drill",
    instrument="guitar piano violin drum trumpet flute",
    weapon="gun sword spear",
    flower="rose daisy tulip sunflower orchid lily",
    plant="+flower flower tree bush fern cactus vine",
    building="house church barn skyscraper castle cabin tower",
    body_part="head face hair eye ear nose mouth neck arm hand finger leg foot knee tail paw wing beak",
    room="kitchen bathroom bedroom living_room dining_room office attic classroom",
    place="""+room beach field park street road forest zoo farm airport station restaurant market store shop harbor yard
        garden stadium city parking_lot lake river ocean desert meadow pasture runway sidewalk""",
)
KINDS = _lists(  # of attributes
    color="""white black blue green brown red gray yellow orange pink purple tan beige silver gold maroon teal khaki
        navy turquoise violet blond brunette cream_colored black_and_white""",
    material="""wood metal plastic glass brick concrete stone leather paper ceramic steel porcelain rubber cardboard
        iron chrome marble granite wicker denim cloth cotton wool aluminum copper brass bronze asphalt bamboo""",
    shape="round square rectangular triangular octagonal oval circular",
    size="large small huge tiny giant",
    length="long short",
    height="tall short high low",
    width="wide narrow",
    thickness="thick thin",
    depth="deep shallow",
    weight="heavy light",
    age="young old new adult elderly",
    tone="light dark",
    hardness="hard soft",
    cleanliness="clean dirty",
    texture="smooth rough fluffy furry fuzzy",
    pattern="striped plaid checkered dotted floral spotted",
    state="open closed empty full wet dry broken",
    mood="happy sad angry",
    company="nike adidas wilson",
    pose="standing sitting lying kneeling crouching squatting",
    activity="""+pose walking running jumping playing eating drinking sleeping resting waiting talking reading cooking
        flying swimming surfing skiing skating skateboarding snowboarding riding driving grazing posing holding carrying
        watching pulling hanging looking""",
    weather="cloudy sunny clear cloudless overcast foggy rainy stormy hazy",
)
CUES = _lists(  # other words by which a question asks for a kind or a category
    color="colour colours colored coloured hue shade",
    material="made common share",
    size="big large",
    length="long",
    height="tall high",
    width="wide",
    thickness="thick",
    depth="deep",
    weight="heavy",
    age="old",
    hardness="hard",
    cleanliness="clean",
    mood="feel feeling emotion",
    pose="posture",
    company="brand",
    activity="doing action",
    person="someone somebody anyone anybody everyone nobody human humans",
    animal="creature creatures",
    device="electronics gadget gadgets",
    drink="beverage beverages",
    clothing="clothes garment garments",
)
HAVING = "wearing holding carrying with / of"
# What a question can say. Then the predicates that make it true, and after the slash those that do from the other end.
RELATIONS = {
    asked: [[predicate.replace("_", " ") for predicate in end.split()] for end in text.split("/")]
    for asked, text in {
        "on": "on_top_of /",
        "on top of": "on /",
        "above": "on_top_of / below",
        "below": "/ above on on_top_of",
        "near": "/ near",
        "holding": "carrying /",
        "carrying": "holding /",
        "behind": "/ in_front_of",
        "in front of": "/ behind",
        "to the left of": "/ to_the_right_of",
        "to the right of": "/ to_the_left_of",
        "where": "on in at on_top_of /",
        **dict.fromkeys(("have", "has", "with", "without", "'s"), HAVING),
    }.items()
}
VERBS = {  # of predicates, with their third person
    "wearing": ("wear", "wears"),
    "holding": ("hold", "holds"),
    "carrying": ("carry", "carries"),
    "riding": ("ride", "rides"),
    "eating": ("eat", "eats"),
    "watching": ("watch", "watches"),
    "covering": ("cover", "covers"),
    "pulling": ("pull", "pulls"),
    "using": ("use", "uses"),
    "sitting": ("sit", "sits"),
    "standing": ("stand", "stands"),
    "lying": ("lie", "lies"),
    "hanging": ("hang", "hangs"),
    "walking": ("walk", "walks"),
    "flying": ("fly", "flies"),
    "looking": ("look", "looks"),
    "playing": ("play", "plays"),
}
# Word vectors place names on each scale: words for its high end, and words for its low end.
SCALES = {
    "female": ("woman girl", "man boy"),
    "young": ("child boy girl", "adult man woman"),
    "healthy": ("vegetable fruit", "cake pizza"),
    "indoors": ("room kitchen floor", "sky tree street"),
}


def action(predicate: str) -> str:
    """What an edge says that its subject does: whoever is sitting on something is sitting. Mostly it says nothing."""
    return verb if (verb := predicate.partition(" ")[0]) in KINDS["activity"] else ""
